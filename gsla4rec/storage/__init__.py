"""Files on a disk or in an object store. No code outside this package asks which of the two.

A `Location` is a `pathlib.Path` or a `Url`, and `urls.locate` makes one of what a user typed. Both
offer `/`, `name`, `parent`, `exists`, `is_file`, `read_bytes`, `stat` and `unlink`.

    folder = Folder.at(out)
    with folder.lock() as lock, folder.drafts() as drafts:  # flock on a disk, a lease in a store
        save(drafts / "weights.safetensors")
        weights = folder.add(drafts / "weights.safetensors", hashed=True)  # a StoredFile
        items = folder.copy(part, "items")
        write_json(folder.root / "run.json", ...)  # atomic
        with lock.try_exclusive() as is_exclusive:
            if is_exclusive:
                folder.remove(name for name in folder.names() if is_superseded(name))
    load(weights.verified_path())  # the file itself, or its copy in the user's cache

fsspec is imported only once a URL is used.
"""
