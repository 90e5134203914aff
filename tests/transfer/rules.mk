# It is beside topofs-transfer, where the client looks for that.
TRANSFER_DRIVER := $(BUILD)/transfer-driver
TEST_PROGRAMS += $(TRANSFER_DRIVER)

$(TRANSFER_DRIVER): $(BUILD)/tests/transfer/driver.o $(ARCHIVE)
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(LIBS)

# The S3 server of the tests. Debian 12's rclone is too old to be one. All build folders share it.
RCLONE := $(HOME)/.cache/topofs/rclone

.PHONY: s3-server
s3-server:
	@[ -x "$(RCLONE)/bin/rclone" ] || ! command -v micromamba >/dev/null || \
		micromamba create --yes --quiet --prefix "$(RCLONE)" --override-channels \
			--channel conda-forge 'rclone>=1.65'
