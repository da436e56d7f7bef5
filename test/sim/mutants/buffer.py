# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the write buffer, and threads that hold each other up."""

from mutants import Mutant

# Sends a copy of a batch's first block to the same place, and does not wait for it.
STRAY_WRITE = """
    void stray_done(struct mls_device_request *stray, int status) {
        mls_disk_free(stray->arg, stray->buf);
        free(stray);
    }
    struct mls_device_request *stray = malloc(sizeof(*stray));
    *stray = batch->requests[0];
    stray->count = 1;
    stray->buf = memcpy(mls_disk_alloc(disk, 1), stray->buf, MLS_BLOCK_SIZE);
    stray->done = stray_done;
    stray->arg = disk;
    disk->queue->submit(disk->queue, stray);
"""

MUTANTS = {
    "flush_skips_the_buffer": Mutant(
        "mls_buffer_submit",
        "atomic_load(&buffer->tail)",
        "item->type == MLS_ITEM_FLUSH && !item->exact ? 0 : atomic_load(&buffer->tail)",
        "crash_commits",
    ),
    "read_misses_the_buffer": Mutant(
        "mls_reads_dispatch", "mls_buffer_fill(channel->links.buffer) > 0", "false", "buffer_reads"
    ),
    "read_takes_an_older_write": Mutant(
        "link_entry", "while (next > position)", "while (next > buffer->indexed)", "buffer_reads"
    ),
    "place_overtaken_by_its_earlier_write": Mutant(
        "start_writes", "batch->refused = 0;", "batch->refused = 0;" + STRAY_WRITE, "slow_writes"
    ),
    "lost_write_is_forgotten": Mutant(
        "release_blocks", "batch->acknowledged && status != 0", "false", "buffer_refused"
    ),
    "lost_write_leaves_the_buffer": Mutant(
        "release_blocks", "mls_buffer_freeze(order->buffer);", "", "buffer_refused"
    ),
    "write_acknowledged_in_a_rebuild": Mutant(
        "stop_acknowledging", "mls_buffer_allow(buffer, 0);", "", "rebuild_stalls"
    ),
    "late_read_is_not_repeated": Mutant(
        "prepare_to_free",
        "mls_await_readers(maintenance->common);",
        "mls_grace_wait(&maintenance->common->reads);",
        "slow_reads",
    ),
    "stalled_read_holds_space": Mutant(
        "start_reads",
        "piece->fetch.done = deliver;",
        "void leave(struct mls_fetch *fetch) {"
        "struct piece *own = MLS_CONTAINER(fetch, struct piece, fetch);"
        "mls_grace_leave(own->request->channel->reading, own->failed); deliver(fetch); }"
        "piece->failed = mls_grace_enter(piece->request->channel->reading);"
        "piece->fetch.done = leave;",
        "stalled_thread",
    ),
}
