"""Code that runs on the driver and in workers alike.

Workers have no Spa, and a sample outlives any armed action, so these functions are pickled by
value. They use the standard library and each other alone, and return built-in types.
"""

import sys

from pyspark import cloudpickle

cloudpickle.register_pickle_by_value(sys.modules[__name__])
