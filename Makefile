# A thin front for CMake. README.md says what each target is for.
MAKEFLAGS += --no-print-directory
JOBS := $(shell nproc)
PYTHON := .venv/bin/python
C_FILES = $(shell find include src tests examples bench -name '*.[ch]')
STRICT := -DCLEAVE_TESTS=ON -DCLEAVE_WERROR=ON
CLASSIFIERS := mobilenet_v2 mobilenet_v3_large efficientnet_b0 resnet18 resnet50 vgg16
PRUNED := mobilenet_v2 mobilenet_v3_large efficientnet_lite0 resnet50 resnet50_blocks
SUITE := $(CLASSIFIERS:%=build/models/%.onnx) \
	$(patsubst %,build/corpus/%.onnx,$(if $(DATA),yolox_nano deeplabv3_257) vit_b16 minilm_l6)
# DeepSparse needs Python 3.11 or earlier, and the converter for LiteRT 3.12 or later.
PYTHON_deepsparse := python3.11
PYTHON_onnx2tf := python3.12

# $(call build,FOLDER,OPTIONS)
build = cmake -S . -B $(1) $(2) --log-level=WARNING && MAKEFLAGS=--no-print-directory nice cmake --build $(1) --parallel $(JOBS)

.PHONY: all packages test-packages demo test strict sanitized test-release test-sanitized \
	test-sanitized-local test-sanitized-peers test-alone test-neon lint format models check-models check-corpus bench bench-fog bench-prune clean

all:
	@$(call build,build)

packages:
	@scripts/install-packages

test-packages:
	@scripts/install-packages test

demo: packages
	@$(MAKE) all
	@examples/demo.sh

.venv/%.installed: %/requirements.txt | test-packages
	test -x $(PYTHON) || python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --requirement $<
	@touch $@

.venv/%/installed: bench/%-requirements.txt
	$(PYTHON_$*) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

# The tests often wait, so all run side by side, but for those that depend on who is faster.
test:
	@$(MAKE) --jobs=5 test-sanitized test-release lint test-neon
	@$(MAKE) test-alone

strict: test-packages
	@$(call build,build,$(STRICT))

sanitized: test-packages
	@$(call build,build/sanitized,$(STRICT) -DCLEAVE_SANITIZE=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_COMPILER=gcc)

# The planner's brute force runs only here. The others depend on optimised code.
test-release: strict .venv/tests.installed
	ctest --test-dir build --verbose
	$(PYTHON) -m pytest tests/engine tests/ops/test_random_graphs.py tests/train

# Python loads the sanitized library, so the sanitizer's runtime has to come first.
SANITIZED_PYTEST = CLEAVE_BUILD=build/sanitized ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) libstdc++.so.6" $(PYTHON) -m pytest
PEER_TESTS := tests/device tests/edge tests/fog

test-sanitized: test-sanitized-peers test-sanitized-local

test-sanitized-peers: sanitized strict .venv/tests.installed
	$(SANITIZED_PYTEST) -m "not alone" $(PEER_TESTS)

test-alone: strict .venv/tests.installed
	$(PYTHON) -m pytest -m alone $(PEER_TESTS)

test-sanitized-local: sanitized strict .venv/tests.installed
	ctest --test-dir build/sanitized --output-on-failure --exclude-regex '^test_plan$$'
	CLEAVE_TEST_SEEDS=$${CLEAVE_TEST_SEEDS:-40} $(SANITIZED_PYTEST) $(PEER_TESTS:%=--ignore=%)

# An Arm machine has run them already. Debian's cross GCC is too old for C23, so Clang builds them.
test-neon: test-packages
ifneq ($(shell uname -m),aarch64)
	@$(call build,build/aarch64,-DCLEAVE_KERNELS_ONLY=ON -DCLEAVE_WERROR=ON \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_C_COMPILER=clang-22 -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu \
		-DCMAKE_C_FLAGS=-flax-vector-conversions=none -DCMAKE_EXE_LINKER_FLAGS=-static)
	qemu-aarch64 -cpu cortex-a72 build/aarch64/tests/check_kernels
	qemu-aarch64 -cpu max build/aarch64/tests/check_kernels
endif

lint: strict .venv/tests.installed
	@echo clang-format && clang-format-22 --dry-run --Werror $(C_FILES)
	@echo clang-tidy && echo $(filter %.c,$(C_FILES)) | \
		xargs -n 1 -P $(JOBS) nice -n 19 clang-tidy-22 -p build --quiet \
		--extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=max-nodes=6000 \
		--extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

format: .venv/tests.installed
	@clang-format-22 -i $(C_FILES)
	$(PYTHON) -m ruff format

models: .venv/bench.installed
	$(PYTHON) bench/models.py build/models

check-models: models all
	$(PYTHON) bench/agreement.py build/models/*.onnx

check-corpus: .venv/bench.installed all
	$(PYTHON) bench/images.py $(DATA)/images
	$(PYTHON) bench/corpus.py $(DATA) build/corpus
	$(PYTHON) bench/transformer_models.py build/corpus
	$(PYTHON) bench/agreement.py build/corpus/*.onnx

# DATA holds the folders occupancy, air_quality and ai4i.
bench-fog: .venv/bench.installed all
	$(PYTHON) bench/fog_agreement.py $(DATA)
	$(PYTHON) bench/fog_accuracy.py $(DATA)
	$(PYTHON) bench/fog_speed.py $(DATA)

# DATA holds photos/a and photos/b. Each case but the size prunes for TIME.
TIME := 45m
bench-prune: .venv/bench.installed all
	$(PYTHON) bench/models.py build/models resnet50 resnet50_tv mobilenet_v2
	$(PYTHON) bench/fashion.py build/fashion
	for case in size fashion sparsity loss; do \
		$(PYTHON) bench/pruning.py $(DATA) $$case --time $(TIME) || exit; done
	$(PYTHON) bench/pruning.py $(DATA) sparsity --time $(TIME) --resnet build/models/resnet50_tv.onnx
	$(PYTHON) bench/training_agreement.py
	$(PYTHON) bench/training.py

# A peer whose environment cannot be made is left out. DATA holds models and photos, and is optional.
bench: .venv/bench.installed all
	-@$(MAKE) --keep-going .venv/deepsparse/installed .venv/onnx2tf/installed
	$(PYTHON) bench/models.py build/models $(sort $(CLASSIFIERS) $(PRUNED))
	$(PYTHON) bench/transformer_models.py build/corpus
	$(if $(DATA),$(PYTHON) bench/corpus.py $(DATA) build/corpus)
	$(PYTHON) bench/peers.py --chart build/speed.svg --dense $(SUITE) \
		--sparse $(PRUNED:%=build/models/%_pruned.onnx)
	$(PYTHON) bench/start_up.py $(SUITE)
	@echo
	$(PYTHON) bench/split.py build/models/mobilenet_v2.onnx build/models/resnet50.onnx

clean:
	rm -rf build
