"""All the code that runs in Spark's Python workers, where Spa is not installed.

It may import only the standard library, PySpark and (relatively) itself, and it reports in built-in
types. Imports point down this list:

    shell.py                 the entry: it opens an armed function
    udf/, then rdd/          the guards
    isolation/               runs code again, to find the record at fault
    task.py                  one armed task
    capture/, live_code/     makes checkpoints; swaps code in a running process
    by_value/                what a job's pickle holds, the loader of all the above included
"""
