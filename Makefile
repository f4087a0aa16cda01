PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
CONDA ?= micromamba
DGL2 := .venv-dgl2

.PHONY: install demo test test-dgl2

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dgl,qm9,hf,dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/graphsym demo

# Two single-threaded workers finish sooner than one with two threads.
test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# DGL 2.3 exists only on conda-forge, and ties its users to torch 2.3. It imports torchdata's old datapipes.
$(DGL2)/installed: setup.cfg
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/$(DGL2) --override-channels --channel conda-forge \
		python=3.11 dgl=2.3 'pytorch=2.3.*=cpu*' pip
	$(DGL2)/bin/python -m pip install --quiet --no-deps torchdata==0.7.1
	$(DGL2)/bin/python -m pip install --quiet --editable . hypothesis pytest
	touch $@

test-dgl2: $(DGL2)/installed
	$(DGL2)/bin/python -c "import graphsym.dgl"
	OMP_NUM_THREADS=1 $(DGL2)/bin/python -m pytest tests/dgl tests/pairs tests/sphere tests/transforms tests/models
