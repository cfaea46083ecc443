import json
import os

os.mkdir("in")
for number, readings in enumerate([("17", "18"), ("19", "--"), ("21", "20")]):
    with open(name := f"in/probes-{number}.json", "w") as file:
        for place, reading in enumerate(readings, 2 * number + 1):
            print(json.dumps({"probe": f"P{place}", "reading": reading}), file=file)
    os.utime(name, (1e9 + number,) * 2)
