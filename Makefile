PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
WORK := build/detector
# The commit that holds the network on which the detector's updates are trained, and its recipe.
BASE := 8aee69a

.PHONY: demo test gpu lint format detector profiles

$(READY): pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "unsway needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/unsway demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

gpu: $(READY)
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no GPU")'
	HF_HUB_OFFLINE=1 $(BIN)/pytest -q -m accelerator tests/steering
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks.decoder_speed random-8b --device cuda

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# REAL is the folder of real messages that docs/measurements.md describes. Run it again to resume.
detector: $(READY)
	test -d "$(REAL)" || { echo "Give the folder of real messages: make detector REAL=FOLDER"; exit 2; }
	mkdir -p $(WORK)
	git show $(BASE):unsway/bias/weights/turns.onnx > $(WORK)/base-turns.onnx
	OMP_NUM_THREADS=1 $(BIN)/python -m training.train_detector messages $(REAL) --work $(WORK)
	OMP_NUM_THREADS=1 $(BIN)/python -m training.train_detector turns $(REAL) --work $(WORK)
	$(BIN)/python -m training.calibrating $(REAL)

profiles: $(READY)
	for size in 135M 360M 1.7B; do \
		$(BIN)/unsway calibrate HuggingFaceTB/SmolLM2-$$size-Instruct --plot docs/images/calibration-$$size.png \
			--out unsway/steering/profiles/SmolLM2-$$size-Instruct.safetensors || exit 1; \
	done
