# What examples/venv installs, so that its test needs no network.
WHEELS := $(BUILD)/wheels
TEST_PROGRAMS += $(WHEELS)/requirements.txt

$(WHEELS)/requirements.txt: examples/venv/requirements.txt
	@$(PYTHON) -m pip download --quiet --only-binary :all: --dest $(@D) --requirement $<
	@cp $< $@
