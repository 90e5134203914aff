# `make fuzz` runs each tests/fuzz/fuzz_NAME.c under libFuzzer, starting from seeds/NAME/.
# For a longer run of one: make fuzz FUZZERS=spec FUZZ_SECONDS=600
# What a run learns stays in $(BUILD)/fuzz/corpus/, and an input that fails in $(BUILD)/fuzz/.

FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 5
# The folders with the parsers and what they call. The rest is not built.
FUZZED := base keeper model records spec store storm/mirror storm/wire transfer zk

.PHONY: fuzz

# Warnings are the ordinary build's to find.
fuzz:
	@$(NEED) build fuzz
	@$(MAKE) $(CORES) --keep-going $(FUZZERS:%=run-fuzzer-%) BUILD=$(BUILD)/fuzz CC=clang \
		SANITIZE=fuzzer-no-link,address,undefined CFLAGS='-O1 -g1' WARNINGS= \
		SOURCES='$(FUZZED:%=src/%/*.c)'

$(BUILD)/fuzz_log_page: LIBS += $(TRANSFER_LIBS)
$(BUILD)/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(ARCHIVE)
	@echo "  LD $@"
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

# GLib's slices hide leaks, and its warnings mean that it was called wrongly.
run-fuzzer-%: $(BUILD)/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	@G_SLICE=always-malloc G_DEBUG=fatal-warnings $< -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
		-max_len=8192 -dict=tests/fuzz/words.dict -artifact_prefix=$<- \
		$(BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 || { tail -n 60 $<.log; false; }
	@echo "  FUZZ $*: $$(grep '^Done' $<.log)"
