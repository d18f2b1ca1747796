// The microphone's last seconds, as a WAV file.

export async function openMicrophone(seconds, modelRate) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  // The browser's filters for speech would take out the very sounds that we classify.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(`The microphone could not be opened: ${error.message}`);
  });
  const source = sourceFor(stream, modelRate);
  const { context } = source;
  await context.audioWorklet.addModule("tap.js");
  const tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  const blocks = [];
  let held = 0;
  let total = 0;
  tap.port.onmessage = ({ data }) => {
    blocks.push(data);
    held += data.length;
    total += data.length;
    while (held > seconds * context.sampleRate) held -= blocks.shift().length;
  };
  source.connect(tap);
  return {
    latest() {
      // The audio graph runs on with zeros when the device has gone.
      if (!stream.active) throw new Error("The microphone has been disconnected, or its permission withdrawn.");
      const rate = context.sampleRate;
      return { wav: wav(blocks, held, rate), from_s: (total - held) / rate, to_s: total / rate };
    },
    close() {
      stream.getTracks().forEach((track) => track.stop());
      context.close();
    },
  };
}

// A browser captures at its output's rate. Where that is under the model's, as with a headset, high sounds would be lost.
function sourceFor(stream, modelRate) {
  const usual = new AudioContext();
  if (usual.sampleRate >= modelRate) return usual.createMediaStreamSource(stream);
  const faster = new AudioContext({ sampleRate: modelRate });
  try {
    const source = faster.createMediaStreamSource(stream);
    usual.close();
    return source;
  } catch {
    faster.close(); // some browsers connect a microphone only at their own rate
    return usual.createMediaStreamSource(stream);
  }
}

function wav(blocks, count, rate) {
  const word = (number) => new Uint32Array([number]);
  const floatMono = new Uint16Array([3, 1]);
  const format = [word(16), floatMono, word(rate), word(4 * rate), new Uint16Array([4, 32])];
  return new Blob(["RIFF", word(36 + 4 * count), "WAVEfmt ", ...format, "data", word(4 * count), ...blocks]);
}
