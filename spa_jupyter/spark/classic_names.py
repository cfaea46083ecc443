"""Classic Spark's classes, which `pyspark-client` and Databricks Connect do not have.

There, each is a class that has no instances: so no dataset is an RDD, and no error is py4j's.
"""

from typing import TYPE_CHECKING

from spa_jupyter.executor.internals import HAS_CLASSIC, Broadcast

if TYPE_CHECKING or HAS_CLASSIC:
    from py4j.java_gateway import JavaClass, JavaMember, JavaObject, get_method
    from py4j.protocol import Py4JError, Py4JJavaError
    from pyspark import RDD, SparkContext
else:

    def _absent(name, base=object):
        return type(name, (base,), {"__class_getitem__": classmethod(lambda kind, _: kind)})

    RDD, SparkContext = _absent("RDD"), _absent("SparkContext")
    JavaClass, JavaMember, JavaObject = map(_absent, ("JavaClass", "JavaMember", "JavaObject"))
    Py4JError = _absent("Py4JError", Exception)
    Py4JJavaError = _absent("Py4JJavaError", Py4JError)
    get_method = getattr

__all__ = [
    "HAS_CLASSIC",
    "RDD",
    "Broadcast",
    "JavaClass",
    "JavaMember",
    "JavaObject",
    "Py4JError",
    "Py4JJavaError",
    "SparkContext",
    "get_method",
]
