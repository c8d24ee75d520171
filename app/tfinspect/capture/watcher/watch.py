"""Watches the process at the other end of a link, until it ends or lets go."""

import os
import select
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from tfinspect.analysis.stops.endings import is_unwanted_death
from tfinspect.analysis.stops.waits import is_at_prompt, users_frame
from tfinspect.analysis.stops.words import live_report, span
from tfinspect.capture.cgroups import figure_in
from tfinspect.capture.upload import staging
from tfinspect.capture.watcher import spy
from tfinspect.capture.watcher.beat import BEAT_SECONDS, Beat
from tfinspect.capture.watcher.death import DeathWatch
from tfinspect.capture.watcher.gpus import Gpus
from tfinspect.capture.watcher.messages import Closing, JournalPath, Message, Opening, VisibleGpus, take_messages
from tfinspect.capture.watcher.record import Record, SourceNotes
from tfinspect.capture.watcher.stalls import StallDetector, patience_seconds
from tfinspect.capture.watcher.usage import UsageMeter
from tfinspect.capture.watcher.usage_log import UsageLog
from tfinspect.capture.watcher.voice import Voice
from tfinspect.formats.journal.writer import journal_name
from tfinspect.model.journal import End, Stall

#: The time between two readings of usage is this share of the run's age, within these bounds.
_SHARE_OF_AGE = 1 / 40
_SHORTEST_READING_SECONDS, _READING_SECONDS = 0.25, 1.0
#: Where readings are costly, as with many workers, they may be this far apart.
_COSTLY_READING_SECONDS = 5.0
#: After this long without a beat, some thread is holding the GIL.
_SILENCE_SECONDS = 3 * BEAT_SECONDS
_MOST_STALLS_TOLD = 3


class Watch:
    def __init__(self, pipe: int, pidfd: int, voice: Voice) -> None:
        self._pipe, self._voice = pipe, voice
        self._received = bytearray()
        self._poll = select.poll()
        for descriptor in (pipe, pidfd):
            if descriptor >= 0:
                self._poll.register(descriptor, select.POLLIN)
        opening, *self._early_messages = self._first_messages()
        assert isinstance(opening, Opening)
        self._start, self._folder = opening.start, opening.folder
        self._pid = _pid_in_proc(pidfd) or self._start.pid
        self._death = DeathWatch(self._pid, pidfd, is_first_process=self._start.pid == 1)
        self._meter: UsageMeter | None = None
        with suppress(psutil.Error):  # It has died already.
            self._meter = UsageMeter(self._pid, os.environ.get(VisibleGpus.VARIABLE))
        self._usage = UsageLog(self._start.time)
        self._stalls = StallDetector(patience_seconds())
        self._record, self._sources = Record(), SourceNotes()
        self._sources.may_write = self._start.keeps_source
        self._beat: Beat | None = None
        self._beat_time = self._next_reading = 0.0
        self._is_linked = True
        self._closing: Closing | None = None
        #: The stall that lasts, as it was last written; and when each stall began that has been told of.
        self._stall: Stall | None = None
        self._told: list[float] = []

    def run(self) -> None:
        for message in self._early_messages:
            self._take(message)
        while not (end := self._death.look()):
            if self._closing and not self._closing.is_process_ending:
                return
            if time.monotonic() >= self._next_reading:
                self._read_usage()
            seconds = min(self._death.interval_seconds, max(self._next_reading - time.monotonic(), 0))
            if self._poll.poll(seconds * 1000):
                self._receive()
        self._receive()
        self._finish(end)

    def _first_messages(self) -> list[Message]:
        """The opening is in the pipe before the watcher is started."""
        os.set_blocking(self._pipe, False)
        self._received += os.read(self._pipe, 1 << 20)
        return take_messages(self._received)

    def _receive(self) -> None:
        with suppress(BlockingIOError):
            while self._is_linked:
                data = os.read(self._pipe, 1 << 16)
                self._received += data
                for message in take_messages(self._received):
                    self._take(message)
                if not data:
                    self._is_linked = False
                    self._poll.unregister(self._pipe)

    def _take(self, message: Message) -> None:
        if isinstance(message, Beat):
            self._beat, self._beat_time = message, time.monotonic()
            self._sources.may_write &= message.keeps_source
            self._sources.note(message.threads)
            self._write_stall(self._stalls.hear(message, time.time()))
        elif isinstance(message, JournalPath):
            self._record.open(message.path)
        elif isinstance(message, VisibleGpus) and self._meter:
            self._meter.gpus = Gpus(message.value)
        elif isinstance(message, Closing):
            self._closing = message
            self._write_stall(self._stalls.finish(time.time(), was_killed=False))

    def _read_usage(self) -> None:
        age = time.time() - self._start.time
        interval = min(max(age * _SHARE_OF_AGE, _SHORTEST_READING_SECONDS), _READING_SECONDS)
        if self._meter and not self._closing and (reading := self._meter.read()):
            interval = max(interval, min(self._meter.least_interval_seconds, _COSTLY_READING_SECONDS))
            self._record.write(self._usage.add(reading))
            if not self._is_linked:
                # It has closed our descriptor or become another program, so nothing more is known of its loop.
                self._forget_loop()
            elif self._beat and is_at_prompt(self._beat.threads, self._sources.lines):
                self._stalls.excuse()
            elif stall := self._stalls.see(reading):
                self._write_stall(self._with_current_stacks(stall))
        self._next_reading = time.monotonic() + interval

    def _forget_loop(self) -> None:
        if self._beat and self._beat.threads:
            self._take(replace(self._beat, in_loop=False, threads=()))

    def _with_current_stacks(self, stall: Stall) -> Stall:
        if time.monotonic() - self._beat_time < _SILENCE_SECONDS:
            return stall
        loop_name = next((thread.name for thread in stall.threads if thread.role == "loop"), None)
        try:
            threads = spy.read_threads(self._pid, loop_name)
        except spy.SpyError:
            return replace(stall, stacks_are_current=False)
        self._sources.note(threads)
        return replace(stall, threads=threads)

    def _write_stall(self, stall: Stall | None) -> None:
        if stall is None:
            return
        if self._stall and (stall.has_resumed or self._closing):
            stall = replace(self._stall, time=stall.time, has_resumed=stall.has_resumed)
        is_new, self._stall = self._stall is None, None if stall.has_resumed else stall
        self._record.write([*self._sources.take_unwritten(), stall])
        if is_new and len(self._told) < _MOST_STALLS_TOLD:
            self._told.append(stall.start)
            self._voice.say(live_report(stall, self._sources.lines))
        elif stall.has_resumed and stall.start in self._told:
            self._voice.say([f"that wait ended after {span(stall.time - stall.start)}."])

    def _finish(self, end: End) -> None:
        beat = self._beat
        if self._closing:  # The process has written its last step itself, and that of its last beat may be earlier.
            if self._closing.is_process_ending and end.how == "exit":
                self._record.write([end])
            return
        if beat:
            where = next((users_frame(thread.frames) for thread in beat.threads if thread.role == "loop"), None)
            end = replace(end, step=beat.step, in_loop=beat.in_loop, where=where)
        was_killed = is_unwanted_death(self._start, end)
        if was_killed and self._folder and not self._record.path:
            name = journal_name(self._start.time, self._start.pid)
            self._record.open(os.path.join(self._folder.path, name), first=[self._start])
        stalls = self._last_stall(end.time, was_killed)
        self._record.write([*self._usage.last_entries(), *self._sources.take_unwritten(), *stalls, end])
        if was_killed and not self._start.is_child:
            self._tell_findings()

    def _last_stall(self, now: float, was_killed: bool) -> list[Stall]:
        if self._stall:
            return [replace(self._stall, time=now)]
        stall = self._stalls.finish(now, was_killed)
        are_current = time.monotonic() - self._beat_time < _SILENCE_SECONDS
        return [replace(stall, stacks_are_current=are_current)] if stall else []

    def _tell_findings(self) -> None:
        if not (self._voice.is_open and self._record.path):
            return
        from tfinspect.capture.launch.closing import findings_text

        staging.use(self._folder.staging if self._folder else "")
        logdir = self._folder.path_if_used() if self._folder else None
        self._voice.write(findings_text(logdir or os.path.dirname(self._record.path)))


def _pid_in_proc(pidfd: int) -> int | None:
    """The id that /proc knows the process by, which is another in a PID namespace without a /proc of its own."""
    return figure_in(Path(f"/proc/self/fdinfo/{pidfd}"), "Pid:")
