# `make test-upgrade` tests today's programs against release 1, which it builds from the history.

RELEASE_1_COMMIT := 1a3414e80df07429278139f1968ddd7527980b53
RELEASE_1 := $(BUILD)/release-1
# The folder of its programs.
RELEASE_1_BUILD := $(RELEASE_1)/build

.PHONY: record-format-2-fixtures record-upgrade-fixtures release-1
.PHONY: test-upgrade test-upgrade-clusters test-upgrade-old-suite

NO_HISTORY := Release 1 is built from commit $(RELEASE_1_COMMIT), which is not here. In a shallow \
	clone, run `git fetch --unshallow`. An archive has no history: use a clone.

# Moved into place whole, so that an interrupted run leaves no half of a tree.
$(RELEASE_1)/Makefile:
	@git cat-file -e $(RELEASE_1_COMMIT)^{commit} || $(call refuse,$(NO_HISTORY))
	@rm -rf $(RELEASE_1) $(RELEASE_1).new && mkdir -p $(RELEASE_1).new
	@git archive -o $(RELEASE_1).tar $(RELEASE_1_COMMIT)
	@tar -xf $(RELEASE_1).tar -C $(RELEASE_1).new
	@rm $(RELEASE_1).tar && mv $(RELEASE_1).new $(RELEASE_1)

# Its BUILD is absolute because our Makefile reads every .d file under ours, and would take a
# relative name for one of its own objects. A newer compiler's warnings cannot be mended there.
release-1: $(RELEASE_1)/Makefile
	@$(MAKE) $(CORES) -C $(RELEASE_1) all BUILD=$(abspath $(RELEASE_1_BUILD)) WERROR= SANITIZE=

WITH_BUILDS = env TOPOFS_BUILD=$(abspath $(BUILD)) TOPOFS_RELEASE_1=$(abspath $(RELEASE_1_BUILD))
UPGRADE_PYTEST = $(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadgroup $(PYTEST_FLAGS)

# One after the other, and the second even if the first fails.
test-upgrade:
	@$(MAKE) --no-print-directory test-upgrade-clusters; first=$$?; \
		$(MAKE) --no-print-directory test-upgrade-old-suite && exit $$first

test-upgrade-clusters:
	@$(NEED) build run test
	@$(MAKE) $(CORES) all release-1
	@$(WITH_BUILDS) $(UPGRADE_PYTEST) tests/upgrade

# Release 1's tests fail if they inherit ignored signals, as under nohup or after `&`.
test-upgrade-old-suite:
	@$(NEED) build run deb test
	@$(MAKE) $(CORES) all $(RELEASE_1)/Makefile
	@$(WITH_BUILDS) PYTHONPATH=$(CURDIR)/tests/upgrade env --default-signal=HUP,INT,QUIT \
		$(UPGRADE_PYTEST) -p old_suite $(RELEASE_1)/tests/e2e

# As root. The namespaces give it fixed ports and pids, and a host and a user of its own.
RECORD = $(WITH_BUILDS) PYTHONPATH=tests/e2e unshare --mount --net --uts --pid --fork --mount-proc \
	$(PYTHON)

record-upgrade-fixtures: release-1
	@$(RECORD) tests/upgrade/record.py

# Only at the commit that added them: later programs would record what they write themselves.
record-format-2-fixtures: all
	@$(RECORD) tests/upgrade/record_format_2.py
