name: Environment
description: Python, uv and the locked packages, on Windows or macOS
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version-file: .python-version
    - uses: astral-sh/setup-uv@v7
    - run: uv sync --frozen --group installers --python python
      shell: bash
