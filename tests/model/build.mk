# make test-model MODEL_FILE=model.gguf [LLAMA_SERVER=llama-server] [MODEL_THREADS=1]
# Runs tasks against a real llama.cpp server. It is not part of `make test`.
LLAMA_SERVER ?= llama-server
MODEL_THREADS ?= 1

.PHONY: test-model

test-model: export LLAMA_SERVER := $(LLAMA_SERVER)
test-model: export MODEL_FILE := $(MODEL_FILE)
test-model: export MODEL_THREADS := $(MODEL_THREADS)
test-model:
	@command -v "$$LLAMA_SERVER" >/dev/null || { \
		echo "There is no $$LLAMA_SERVER. Install llama.cpp (conda-forge and Homebrew have it, or build"; \
		echo "github.com/ggml-org/llama.cpp), and set LLAMA_SERVER if it is not on PATH."; exit 2; } >&2
	@test -f "$$MODEL_FILE" || { \
		echo "Set MODEL_FILE to a small instruct model in GGUF form. For one, download"; \
		echo "HuggingFaceTB/SmolLM2-135M-Instruct from Hugging Face, and convert it with"; \
		echo "llama.cpp's convert_hf_to_gguf.py."; exit 2; } >&2
	@.ci/packages build test
	@$(MAKE) $(SUBMAKE) all
	NIGHTLOG_TEST_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=tests/e2e \
		$(PYTHON) -B -m pytest -c tests/pytest.ini -s tests/model
