"""What every kind of install must be able to do."""

from harness import execute, marked_line, script

LEAKY_JOB = """
    import memcreep

    kept = []
    for epoch in memcreep.epochs(range(8)):
        kept.append(b"x" * (8 << 20))  # grows
"""


def assert_names_the_line(result, job):
    assert result["verdict"] == "growing"
    assert result["findings"][0]["site"]["line"] == marked_line(job)
    assert not any("collector" in notice for notice in result["notices"])


def write_leaky_job(name="job.py"):
    return script(LEAKY_JOB, name)


def dynamic_entries(path, *tags):
    """The values of an ELF file's dynamic entries with these tags, such as NEEDED, in order."""
    rows = [line.split(None, 1) for line in execute("objdump", "-p", path).stdout.splitlines()]
    return [row[1] for row in rows if len(row) == 2 and row[0] in tags]
