# test_cronsim.py compares the due times that due_times.c prints with those of this package.
CRONSIM := $(BUILD)/cronsim-2.9
DUE_TIMES := $(BUILD)/tests/cron/due_times
TEST_PROGRAMS += $(CRONSIM) $(DUE_TIMES)

$(CRONSIM):
	@$(PYTHON) -m pip install --quiet --root-user-action=ignore --target $@ $(subst -,==,$(@F))

$(DUE_TIMES): %: %.o $(ARCHIVE)
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(LIBS)
