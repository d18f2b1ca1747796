"""Generated miniatures of the public data sets and checkpoints, and a local server for downloads."""

import hashlib
import io
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import soundfile
from sounds import KINDS, RATE, sound

from hearabouts.data.download.sources import sources
from hearabouts.dcase.rules import DEVICES, SCENES


def wav(kind, seed, seconds=0.5):
    soundfile.write(file := io.BytesIO(), sound(kind, seconds, seed), RATE, format="wav")
    return file.getvalue()


def listed(rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\r\n" for row in rows).encode()


def tau():
    """Each scene has three training places, a test place heard by all devices, and a place in neither list."""
    files, meta, parts = {}, [], {"train": [], "evaluate": [], "unused": []}
    for number, scene in enumerate(SCENES):
        for place, part in enumerate(["train", "train", "train", "evaluate", "unused"]):
            identifier = f"city-{number}{place}"
            for device in DEVICES if part == "evaluate" else "a":
                name = f"audio/{scene}-{identifier}-0-{device}.wav"
                files[name] = wav(KINDS[number % 3], len(files))
                meta.append([name, scene, identifier, device])
                parts[part].append([name, scene])
    files["meta.csv"] = listed([["filename", "scene_label", "identifier", "source_label"], *meta])
    for part in ("train", "evaluate"):
        files[f"evaluation_setup/fold1_{part}.csv"] = listed([["filename", "scene_label"], *parts[part]])
    return files


def tau_evaluation(clips):
    kinds = [wav(kind, 1000, 0.05) for kind in KINDS]
    files = {f"audio/{number}.wav": kinds[number % 3] for number in range(clips)}
    return files | {"evaluation_setup/fold1_test.csv": listed([["filename"], *([name] for name in files)])}


def esc50():
    rows = [[f"{n % 5 + 1}-{n}-A-{n % 3}.wav", n % 5 + 1, n % 3, KINDS[n % 3], False, n, "A"] for n in range(15)]
    head = ["filename", "fold", "target", "category", "esc10", "src_file", "take"]
    return {f"audio/{row[0]}": wav(row[3], row[5]) for row in rows} | {"meta/esc50.csv": listed([head, *rows], ",")}


def urbansound8k():
    rows = [[f"{n}-{n % 3}-0-0.wav", n, 60, 64, 1, n % 10 + 1, n % 3, KINDS[n % 3]] for n in range(20)]
    head = ["slice_file_name", "fsID", "start", "end", "salience", "fold", "classID", "class"]
    files = {f"audio/fold{row[5]}/{row[0]}": wav(row[7], row[1]) for row in rows}
    return files | {"metadata/UrbanSound8K.csv": listed([head, *rows], ",")}


def audioset():
    files = {"class_labels_indices.csv": listed([["index", "mid", "display_name"], *mids()], ",")}
    for name, videos in (("balanced_train", range(24)), ("eval", range(24, 30))):
        files |= {f"audio/Y{n:011}.wav": wav(KINDS[n % 3], 2000 + n) for n in videos}
        rows = ([f"{n:011}", "30.000", "40.000", f'"/m/{n % 3},/m/{n % 2}"'] for n in videos)
        files[f"{name}_segments.csv"] = listed([["# YTID", "start_seconds", "end_seconds", "labels"], *rows], ", ")
    return files


def mids():
    return [[number, f"/m/{number}", kind] for number, kind in enumerate(KINDS)]


def whisper_checkpoint(folder):
    """Save a small Whisper with random weights as transformers does, and return that model."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
    sizes = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(d_model=32, init_std=0.1, **sizes))
    model.save_pretrained(folder)
    return model.eval()


def ast_checkpoint(folder):
    """Save a small AST with random weights as transformers does, and return that model."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.ASTConfig(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=48, initializer_range=0.1
    )
    model = transformers.ASTForAudioClassification(config)
    for parameter in model.parameters():  # tokens, positions and biases start as zeros, which would hide mistakes
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    transformers.ASTFeatureExtractor().save_pretrained(folder)
    return model.eval()


def efficientat_library(root, width=0.4):
    """A folder for HEARABOUTS_WEIGHTS, with random weights as `efficientat/mn04_as` and 527 made-up labels."""
    import torch

    from hearabouts.networks.efficientat import EfficientAt
    from hearabouts.networks.network import NormalisedNetwork

    torch.manual_seed(0)
    network = EfficientAt(1, RATE, width=width)
    calibrate_batch_norms(NormalisedNetwork(network, normalise=True))
    rows = [["index", "mid", "display_name"], *([n, f"/m/{n}", f'"Sound {n}, made up"'] for n in range(527))]
    lay_out(root, {"efficientat/class_labels_indices.csv": listed(rows, ",")})
    torch.save(network.backbone.state_dict(), root / "efficientat/mn04_as.pt")
    return root


def calibrate_batch_norms(network, rate=RATE):
    """Give a random network batch-norm statistics and scales with which every layer matters to its output."""
    import torch

    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.5)
    with torch.no_grad():
        network.train()(torch.stack([torch.from_numpy(sound(kind, 1, rate=rate)) for kind in KINDS]))
    return network.eval()


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def pack(name, files):
    """An archive's bytes. A key may be a ZipInfo or a TarInfo."""
    file = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for entry, content in files.items():
                archive.writestr(entry, content)
    else:
        with tarfile.open(fileobj=file, mode="w:gz") as archive:
            for entry, content in files.items():
                info = tarfile.TarInfo(entry) if isinstance(entry, str) else entry
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


class Mirror(ThreadingHTTPServer):
    """Serves `files`. `faults` gives, for a name's next requests, an HTTP status or the bytes to hang up after."""

    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.asked, self.ranges = {}, {}, [], True
        self._monkeypatch = monkeypatch

    def offer(self, name, files, top="top/"):
        """Spread the files over the data set's archives, whose sizes and checksums stand in for the published ones."""
        source, entries = sources()[name], [(top + key if top else key, value) for key, value in files.items()]
        count = len(source.archives)
        packed = {archive: pack(archive, dict(entries[n::count])) for n, archive in enumerate(source.archives)}
        self.files |= packed
        sums = {archive: md5 and hashlib.md5(packed[archive]).hexdigest() for archive, md5 in source.archives.items()}
        small = replace(source, archives=sums, largest_gb=0.001, unpacked_gb=0.005)
        self._monkeypatch.setitem(sources(), name, small)
        return list(packed)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.asked.append((name, start))
        fault = (self.server.faults.get(name) or [{}]).pop(0)
        content, start = self.server.files.get(name), start * self.server.ranges
        if "status" in fault or content is None or start >= len(content):
            return self.send_error(fault.get("status", 404 if content is None else 416))
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start:][: fault.get("after")])

    def log_message(self, *_):
        pass


@contextmanager
def mirror_of(monkeypatch):
    with Mirror(monkeypatch) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HEARABOUTS_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("hearabouts.data.download.transfer.PAUSES_S", (0,))
        yield server
        server.shutdown()
