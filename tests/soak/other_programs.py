#!/usr/bin/python3
"""Runs CPython's own suites and some real programs with and without memcreep, and compares what they give."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import BUILD, MEMCREEP, PYTHON, ROOT, execute, report

SUITES = ["test_threading", "test_subprocess", "test_os", "test_signal", "test_mmap", "test_gc", "test_ctypes"]
SUITES += [f"test_multiprocessing_{kind}" for kind in ("fork", "forkserver", "spawn", "main_handling")]
FRAMEWORKS = {"jax": "jax", "tensorflow": "tensorflow-cpu"}

# Shell commands whose output depends on nothing but their own work. $0 is a Python that has the frameworks.
PROGRAMS = {
    "pipelines": "for n in {1..30}; do yes $n | head -n 5000; done | sort -n | uniq -c | xz | tee >(wc -c >&2) | cksum",
    "git": """
        export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.com,DATE='1700000000 +0000'}
        git init -q -b main one && cd one
        for n in {1..10}; do seq $((n * 9000)) >numbers; git add numbers; git commit -qm "$n"; done
        git gc -q && git clone -q --no-local . ../two && cd ../two && git fsck && git log --format=%H --stat
    """,
    "compiler": f"c++ -std=c++20 -O2 -I'{ROOT}' -c '{ROOT}/preload/epochs/epoch_line.cc' -o line.o && cksum line.o",
    "java": """
        echo 'class Sum { public static void main(String[] a) {
            System.out.println(java.util.stream.IntStream.range(0, 3000000).parallel()
                .mapToObj(n -> "n" + n).mapToLong(String::hashCode).sum());
            try { main(0); } catch (StackOverflowError e) { System.out.println("overflow"); }
        } static int main(int n) { return main(n + 1) + 1; } }' >Sum.java && java Sum.java
    """,
    "node": """node -e '
        const { Worker } = require("worker_threads"), hash = require("crypto").createHash("sha256");
        for (let n = 0; n < 200; n++) hash.update(require("zlib").gzipSync(Buffer.alloc(200000, n)));
        console.log(hash.digest("hex"), require("child_process").execSync("echo child").toString());
        new Worker("console.log(Array.from({ length: 1e6 }, (_, n) => n * n).length)", { eval: true });'
    """,
    "jax": """"$0" -c 'if True:
        import jax
        x = jax.random.normal(jax.random.key(0), (256, 64))
        w = x[:64] / 8
        step = jax.jit(lambda w: w - 0.1 * jax.grad(lambda w: ((jax.numpy.tanh(x @ w) - x) ** 2).mean())(w))
        for _ in range(50):
            w = step(w)
        print(w.tobytes().hex())'
    """,
    "tensorflow": """"$0" -c 'if True:
        import tensorflow as tf
        tf.keras.utils.set_random_seed(0)
        tf.config.experimental.enable_op_determinism()
        x = tf.random.normal((256, 64))
        model = tf.keras.Sequential([tf.keras.layers.Dense(64, "relu"), tf.keras.layers.Dense(64)])
        model.compile("adam", "mse")
        model.fit(tf.data.Dataset.from_tensor_slices((x, x)).batch(32), epochs=3, verbose=0)
        print([w.tobytes().hex() for w in model.get_weights()])'
    """,
}


def framework_python(name):
    environment = BUILD / "frameworks"
    execute(PYTHON, "-m", "venv", environment)
    execute(environment / "bin" / "pip", "install", "--quiet", FRAMEWORKS[name], timeout=1800)
    return environment / "bin" / "python"


def outcomes(name, python, watch):
    """What each part of one suite or program came to."""
    with tempfile.TemporaryDirectory(prefix="memcreep-other-") as directory:
        options = {"cwd": directory, "timeout": 3600}
        if name in SUITES:
            execute(*watch, PYTHON, "-m", "test", "--junit-xml", f"{directory}/junit.xml", name, status=None, **options)
            cases = ElementTree.parse(f"{directory}/junit.xml").iter("testcase")
            bad = ("error", "failure", "skipped")
            found = {case.get("name"): next((t.tag for t in case if t.tag in bad), "passed") for case in cases}
        else:
            found = {"output": execute(*watch, "bash", "-ec", PROGRAMS[name], python, **options).stdout}
        assert found and all(found.values()), f"{name} gave nothing to compare"
        assert not watch or report(f"{directory}/recording")["job"]["allocated_bytes"] > 0
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SUITES, *PROGRAMS], help="of " + ", ".join([*SUITES, *PROGRAMS]))
    parser.add_argument("--sample-bytes", default="64KiB")
    parser.add_argument("--framework-python", help="one that has JAX and TensorFlow (default: install them with pip)")
    options = parser.parse_args()
    execute(ROOT / "cmake" / "install-packages.sh", "soak-programs", timeout=1800)

    watch = [MEMCREEP, "run", "-o", "recording", "--sample-bytes", options.sample_bytes, "--"]
    differences = 0
    for name in options.names:
        python = options.framework_python or (framework_python(name) if name in FRAMEWORKS else PYTHON)
        # The suites mostly sleep.
        with ThreadPoolExecutor() as pool:
            bare, watched = pool.map(outcomes, [name] * 2, [python] * 2, [[], watch])
        differing = sorted(key for key in bare.keys() | watched.keys() if bare.get(key) != watched.get(key))
        failing = sum(outcome in ("error", "failure") for outcome in bare.values())
        print(f"{name}: {len(bare)} compared, {len(differing)} differ, {failing} fail without memcreep", flush=True)
        for key in differing:
            print(f"  {key}: {bare.get(key)!s:.80} without, {watched.get(key)!s:.80} with", flush=True)
        differences += len(differing)
    return 1 if differences else 0


sys.exit(main())
