"""A rig on a board. Each call is made again, with the same arguments, on the board's own `Rig`."""

import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import numpy as np
import tenacity
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from edgeproof.errors import StageError, TransientError
from edgeproof.remote.link import Link, last_answer
from edgeproof.runtimes.engine_file import Fetch
from edgeproof.runtimes.interface import Built, Device
from edgeproof.runtimes.rig import Rig
from edgeproof.system.hashing import hash_file

TIMED_LIBRARIES = ("numpy", "pillow")  # A benchmark times the preprocessing too.
RESTART_S = 120
Method = TypeVar("Method", bound=Callable[..., Any])


def _on_the_board(method: Method) -> Method:
    """A method of `Rig` as a request. The answer is read back as the type that the method declares."""
    signature, answer_type = inspect.signature(method), get_type_hints(method)["return"]

    def forward(*positional: Any, **named: Any) -> Any:
        arguments = signature.bind(*positional, **named).arguments
        parts = arguments.pop("self")._call(method.__name__, arguments)
        if inspect.isgeneratorfunction(method):
            return (np.load(io.BytesIO(body), allow_pickle=False) for _, body in parts if body)
        ((value, body),) = parts
        if answer_type is Built:  # A payload that is the graph itself is not sent back.
            value["payload"] = body or arguments["graph"].read_bytes()
        return TypeAdapter(answer_type).validate_python(value)

    return cast(Method, forward)


class SshRig(Rig):
    """It logs in at the first call, and again after a call that failed. Close it afterwards.

    From its first piece of work until then, it holds the board's lock: with `alone`, all to itself.
    """

    def __init__(
        self,
        runtime: str,
        host: str,
        fetch: Fetch | None = None,
        log: Callable[[str], None] = lambda text: None,
        progress: Callable[[float, str], None] = lambda fraction, text: None,
        *,
        alone: bool = False,
    ) -> None:
        self.runtime, self._host, self._alone = runtime, host, alone
        self._from_store, self._log, self._progress = fetch, log, progress
        self._offered: dict[str, Path] = {}
        self._link: Link | None = None
        self._waited = False

    survey = _on_the_board(Rig.survey)
    build = _on_the_board(Rig.build)
    outputs = _on_the_board(Rig.outputs)
    outputs_by_batch_size = _on_the_board(Rig.outputs_by_batch_size)
    time = _on_the_board(Rig.time)
    time_with_trtexec = _on_the_board(Rig.time_with_trtexec)

    def describe(self) -> Device:
        device, libraries = _on_the_board(Rig.describe)(self), self.survey().libraries
        versions = {name: libraries[name] for name in TIMED_LIBRARIES}
        return device.model_copy(update={"state": device.state | versions})

    def close(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _call(self, call: str, arguments: dict[str, Any]) -> Iterator[tuple[Any, bytes]]:
        """Yields each part of the answer, as a value and a body. A path is sent as its file's hash."""
        files = {name: self._offer(value) for name, value in arguments.items() if isinstance(value, Path)}
        plain = {name: to_jsonable_python(value) for name, value in arguments.items() if name not in files}
        try:
            if self._link is None:
                self._link = Link(self._host, self._file)
                self._link.log_in(runtime=self.runtime, alone=self._alone)
                list(self._answer(self._link))  # It says when it is ready.
            self._link.send({"call": call, "arguments": plain, "files": files})
            yield from self._answer(self._link)
        except BaseException:
            if self._link and (said := self._link.said().strip()):
                self._log(said)
            self.close()
            raise

    def _answer(self, link: Link) -> Iterator[tuple[Any, bytes]]:
        while True:
            message, body = link.receive()
            if "log" in message:
                self._log(f"{self._host}: {message['log']}")
            elif "progress" in message:
                self._progress(*message["progress"])
            elif "waiting" in message:
                self._progress(0, text := f"waiting on {self._host} for {message['waiting']}")
                if not self._waited:
                    self._log(f"This is {text}.")
                self._waited = True
            else:
                yield message.get("value"), body
                if "value" in message:
                    return

    def _offer(self, path: Path) -> str:
        sha256 = hash_file(path)
        self._offered[sha256] = path
        return sha256

    def _file(self, sha256: str) -> Path:
        if sha256 in self._offered:
            return self._offered[sha256]
        if self._from_store is None:
            raise StageError(f"{self._host} asked for file {sha256[:12]}, which this work does not have.")
        return self._from_store(sha256)


def describe_board(runtime: str, ssh: str, log: Callable[[str], None] = lambda text: None) -> Device:
    """The board's facts for keys. On first use this sets the board up, which `log` hears about.

    Every failure is a StageError, with the fix. A board that answered lately may be restarting, so it is
    waited for.
    """
    patiently = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        wait=tenacity.wait_exponential(max=15),
        stop=tenacity.stop_after_delay(RESTART_S),
        before_sleep=lambda _: log(f"Waiting for {ssh}."),
        reraise=True,
    )
    try:
        with closing(SshRig(runtime, ssh, log=log)) as rig:
            return patiently(rig.describe)
    except TransientError as error:
        last_answer(ssh).unlink(missing_ok=True)  # so that the next stage does not wait for it again
        raise StageError(str(error)) from None
