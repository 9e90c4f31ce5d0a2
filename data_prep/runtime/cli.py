"""What every command shares: quoting for Hydra, typed settings, and errors without tracebacks."""

import io
import os
import re
import shlex
import signal
import sqlite3
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from data_prep.runtime.errors import InputError
from data_prep.runtime.memory import tune_torch
from data_prep.runtime.settings import CONF, Settings, checked
from data_prep.runtime.sweep_log import LAUNCH, JobError, JobNote, unfinished_jobs

PATH_KEYS = ("run", "out", "dataset.dir", "dataset.features", "dataset.links")
TEXT_KEYS = ("label", "dataset.name", "backbone.name")
LIST_KEYS = ("dataset.match", "dataset.holdout")
SWEEP_FLAGS = {"-m", "--multirun"}
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""

OmegaConf.register_new_resolver("either", lambda first, second: first or second, replace=True)


def run_command(
    config_name: str,
    main: Callable[..., object],
    *,
    paths: Collection[str] = (),
    texts: Collection[str] = (),
    lists: Collection[str] = (),
) -> None:
    """Compose `conf/<config_name>.yaml` with the command line, and call `main` with its keys as arguments.

    The values of `paths` and `texts`, and the elements of `lists`, reach `main` exactly as typed.
    """
    tune_torch()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or an offline run would still call out
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's; our own limit is lower
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name in another script must not end a job
    sweeping = not SWEEP_FLAGS.isdisjoint(sys.argv)
    keys = ({*PATH_KEYS, *paths}, {*TEXT_KEYS, *texts}, {*LIST_KEYS, *lists})
    sys.argv[1:] = [quote_override(part, *keys, sweeping) for arg in sys.argv[1:] for part in _expand(arg)]
    sys.argv[1:] = sorted(sys.argv[1:], key=lambda word: word not in SWEEP_FLAGS)  # or it must come first
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves exceptions to us
    if is_first_process() or LAUNCH not in os.environ:
        os.environ[LAUNCH] = datetime.now().strftime("%Y%m%d-%H%M%S-%f")[:-3]

    def task(config: DictConfig) -> object:
        in_sweep = HydraConfig.get().mode == RunMode.MULTIRUN
        with _noted_until_finished() if in_sweep else short_errors():
            settings = cast(Settings, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
            return main(**checked(main, settings))

    with short_errors():
        _load_plugins()
        hydra.main(str(CONF), config_name, version_base="1.3")(task)()


def _load_plugins() -> None:
    """Hydra imports every installed plugin, used or not."""
    try:
        Plugins.instance()
    except Exception as error:
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        plugin = next((file for file in files if "hydra_plugins" in file), files[-1])
        raise InputError(
            f"The Hydra plugin {plugin} is broken ({error!r}). Upgrade or uninstall it."
        ) from None


def is_first_process() -> bool:
    """Of those that Lightning, torchrun or SLURM started for one training."""
    ranks = (os.environ.get(name) for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))
    return next(filter(None, ranks), "0") == "0"


@contextmanager
def short_errors() -> Iterator[None]:
    """End the process with one message, and no traceback, for faults that are the user's to mend."""
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # as after `| head`, which is no fault
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush complains
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        if message := _message(error):
            sys.exit(f"Error: {message}")
        raise


@contextmanager
def _noted_until_finished() -> Iterator[None]:
    """In a sweep, Hydra lets the other jobs go on, and then raises only the first failure."""
    if not is_first_process():
        yield
        return
    note = JobNote.of_this_job()
    note.write("It was stopped, or is still running.")
    try:
        yield
    except Exception as error:
        if not (message := _message(error)):
            traceback.print_exc()
        note.write(message or repr(error))
        print(f"Error: {message or repr(error)}", file=sys.stderr)
        raise JobError(note.sweep) from error
    note.path.unlink(missing_ok=True)


def _message(error: Exception) -> str | None:
    """What to tell the user, if the fault is theirs to mend."""
    match error:
        case JobError():
            jobs = unfinished_jobs(error.args[0], os.environ[LAUNCH])
            return "\n  ".join(
                [f"{len(jobs)} of the sweep's jobs failed. Run it again to repeat them.", *jobs]
            )
        case MissingMandatoryValue():
            return f"{error.full_key} is needed. Add {error.full_key}=... to the command."
        case MissingConfigException(missing_cfg_file=str(name)) if name.startswith("hydra/"):
            return (
                f'{name} needs its Hydra plugin. pip install ".[search,launchers]" has those in the manual.'
            )
        case InputError() | HydraException() | OmegaConfBaseException():
            return str(error).partition("Config search path")[0].strip()
        case OSError() | sqlite3.OperationalError():
            return f"{error}. Check the path, its permissions and the free space, then run this again."
    return None


def _expand(argument: str) -> list[str]:
    """Let `backbone=` take a list or the name of any model, as well as that of a config file."""
    key, _, value = argument.partition("=")
    if key != "backbone":
        return [argument]
    choices = re.findall(r"\[[^]]*\]|[^,]+", value)  # several in a sweep
    is_file = [(CONF / f"backbone/{choice}.yaml").is_file() for choice in choices]
    if all(is_file):
        return [argument]
    if not any(is_file) and re.fullmatch(r"(timm/)?[\w.,-]+", value):
        return ["backbone=timm", f"backbone.name={value}"]
    lists = (f"[{_quote_each(choice.strip('[]'))}]" for choice in choices)
    return ["backbone=default", f"backbone.parts={','.join(lists)}"]


def quote_override(
    argument: str,
    paths: Collection[str],
    texts: Collection[str],
    lists: Collection[str],
    sweeping: bool = False,
) -> str:
    """Quote one `key=value` so that Hydra's grammar reads ids, categories and paths as plain text."""
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if name.startswith("dataset.columns."):
        is_list = value.startswith("[") and value.endswith("]")
        return f"++{name}=[{_quote_each(value[1:-1])}]" if is_list else f"++{name}={_quote(value)}"
    if not equals or (name in paths and value == "null"):
        return argument
    if name in lists:
        inside = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        return f"{key}=[{_quote_each(inside)}]"
    if name in paths and value.startswith("~"):
        value = os.path.expanduser(value)  # noqa: PTH111 (it must stay text, and never fail)
    if name in paths or name in texts:
        several = sweeping and name != "out" and not Path(value).exists()
        return f"{key}={_quote_each(value) if several else _quote(value)}"
    return argument


def _quote_each(values: str) -> str:
    parts = (part.strip() for part in re.findall(rf"\s*((?:{QUOTED})\s*(?=,|$)|[^,]+)", values))
    return ",".join(_quote(part) for part in parts if part)


def _quote(value: str) -> str:
    if re.fullmatch(QUOTED, value):
        return value
    plain = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)  # or OmegaConf would take it for an interpolation
    return QuotedString(plain, Quote.single).with_quotes()


def command_line(module: str, *words: str, **settings: Any) -> str:
    """A command that can be pasted into a shell as it is."""
    python = Path(sys.executable)
    shown = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python

    def spelled(value: Any) -> str:
        if isinstance(value, list):
            return f"[{','.join(_quote(v) if ',' in v else v for v in value)}]"
        return str(value)

    return shlex.join([str(shown), "-m", module, *words, *(f"{k}={spelled(v)}" for k, v in settings.items())])
