"""How Spa is installed, for the messages that say so. It is not on PyPI."""

INSTALL = "pip install ."
"""In a checkout. A wheel or a git URL may stand for the dot."""

_BESIDE_PYSPARK = (
    "anywidget>=0.9.13",
    "cattrs>=24.1",
    "cloudpickle>=3",
    "greenlet>=3.1",
    "ipython>=7.34",
    "jinja2>=3.1",
    "platformdirs>=3",
    "pygments>=2.15",
    "rich>=13",
    "sqlglot>=26",
    "zstandard>=0.22",
)
INSTALL_BESIDE_PYSPARK = " ".join(
    ["pip install", *(f'"{each}"' for each in _BESIDE_PYSPARK), "&& pip install --no-deps ."]
)
"""pip does not know that `pyspark-client` stands for `pyspark`, and would write over it."""
