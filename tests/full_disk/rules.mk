# With no sanitizer, since Java and the shell load it too.
FULL_DISK := $(BUILD)/tests/full_disk/preload.so
TEST_PROGRAMS += $(FULL_DISK)

$(FULL_DISK): tests/full_disk/preload.c Makefile
	@echo "  CC $<"
	@mkdir -p $(@D)
	@$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -U_FORTIFY_SOURCE -shared -fPIC -o $@ $< -ldl
