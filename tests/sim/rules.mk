# These objects come before the archive, and so stand in for its ZooKeeper client, clock and log.
SIM_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/sim/test_*.c))
SIM_WORLD := $(filter-out $(SIM_TESTS:=.o),$(call objects,tests/sim/*.c))
TEST_PROGRAMS += $(if $(filter tests/sim,$(LEFT_OUT)),,$(SIM_TESTS))

$(SIM_TESTS): %: %.o $(SIM_WORLD) $(ARCHIVE)
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(LIBS)

.PHONY: sim
sim: $(BUILD)/tests/sim/test_simulation
	@SEEDS=$(or $(SEEDS),0-999) $< -p /simulation/chosen-seeds
