# `make test-vm` boots Debian in qemu, installs the package there, and tests limits under real systemd.
# It needs root.

GUEST := $(BUILD)/guest

.PHONY: test-vm

test-vm:
	@[ "$$(id -u)" = 0 ] || { echo 'The guest needs root: `sudo make test-vm`.' >&2; false; }
	@$(NEED) build run deb test vm
	@$(MAKE) --no-print-directory deb $(GUEST)/root
	@TOPOFS_BUILD=$(abspath $(BUILD)) unshare --net sh -c 'ip link set lo up && exec "$$@"' sh \
		$(PYTHON) -m pytest tests/vm

$(GUEST)/root: tests/vm/make-root
	@echo "  DEBIAN $@"
	@mkdir -p $(@D) && tests/vm/make-root $@
