import subprocess
import sys

SCRIPT = """
import signal, threading, time
from llvmlite.binding import ffi, get_process_triple
from dkmeans.cli.exits import Commands

signals, main = [signal.SIGTERM], Commands()
ffi.register_lock_callback(lambda: signals and signal.raise_signal(signals.pop()), lambda: None)

@main.command()
def load():
    try:
        get_process_triple()
        time.sleep(60)
    finally:
        (other := threading.Thread(target=get_process_triple, daemon=True)).start()
        other.join(5)
        print("stuck" if other.is_alive() else "free")

main(["load"])
"""


def test_a_signal_inside_the_compiler_stops_the_command_and_leaves_no_lock_held():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=45
    )
    assert (done.returncode, done.stdout) == (143, "free\n"), done.stderr
