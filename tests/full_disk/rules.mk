# `make test-full-disk` fills the disk at each write in turn. It runs under AddressSanitizer, since
# a path that only an error takes is where a leak would hide.

.PHONY: test-full-disk

test-full-disk:
	@$(MAKE) --no-print-directory test-asan TESTS=tests/full_disk

# With no sanitizer, since Java and the shell load it too.
FULL_DISK := $(BUILD)/tests/full_disk/preload.so
TEST_PROGRAMS += $(FULL_DISK)

$(FULL_DISK): tests/full_disk/preload.c Makefile
	@echo "  CC $<"
	@mkdir -p $(@D)
	@$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -U_FORTIFY_SOURCE -shared -fPIC -o $@ $< -ldl
