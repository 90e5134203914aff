# It is beside topofs-transfer, where the client looks for that.
TRANSFER_DRIVER := $(BUILD)/transfer-driver
TEST_PROGRAMS += $(TRANSFER_DRIVER)

$(TRANSFER_DRIVER): $(BUILD)/tests/transfer/driver.o $(ARCHIVE)
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(LIBS)
