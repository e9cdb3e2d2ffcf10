RUN := tools/with-env

.PHONY: demo test test-long lint

demo:
	$(RUN) python tools/demo.py

test:
	$(RUN) python -m pytest -n auto

test-long:
	$(RUN) python -m pytest -n auto -m long

lint:
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports
