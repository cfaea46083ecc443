"""Functions that travel inside a job's own pickle, as a notebook's do. All code reaches workers so.

`loader` brings the guards, and the others are for Spa's own jobs and for samples. They may use the
standard library, PySpark and each other. They import nothing of Spa's inside a function, and they
return built-in types.
"""

import sys

from pyspark import cloudpickle

cloudpickle.register_pickle_by_value(sys.modules[__name__])
