"""What is said of a streaming query."""

from spa_jupyter.model.quantities import counted
from spa_jupyter.model.streams import BatchProgress, StreamData, StreamState
from spa_jupyter.views.content.parts import View
from spa_jupyter.views.phrases import clip, duration, one_line


class StreamView(View):
    def __init__(self, stream: StreamData) -> None:
        self.id, self.name = stream.id, one_line(stream.name, 80)
        self.running = stream.state is StreamState.RUNNING
        state, batch = str(stream.state), stream.failed_batch
        if batch:
            state += f" in batch {batch.id}" + (
                f" ({one_line(batch.reads, 200)})" * bool(batch.reads)
            )
        batches = f"{stream.batches:,} batch{'' if stream.batches == 1 else 'es'}"
        figures = [batches, f"{counted(stream.read, 'row')} read"]
        figures += [f"{stream.ignored:,} ignored"] if stream.ignored else []
        self.standing = f"{state}: {', '.join(figures)}"
        self.on_restart = clip(stream.on_restart, 400)
        self.batches = [BatchView(each) for each in reversed(stream.latest)]


class BatchView(View):
    def __init__(self, batch: BatchProgress) -> None:
        self.id, self.took = batch.id, duration(batch.seconds)
        self.read, self.ignored = f"{batch.read:,}", f"{batch.ignored:,}"
