"""The paper's equations in plain NumPy, one text at a time."""

import numpy as np


def softmax(logits):
    exponentials = np.exp(logits - np.max(logits))
    return exponentials / exponentials.sum()


def encode(params, encoder, ids):
    table, weights = params["embedding"]["table"].astype(float), params[encoder]
    features = []
    for name in sorted(name for name in weights if name.startswith("kernel")):
        kernel, bias = weights[name], weights[name.replace("kernel", "bias")]
        best = np.zeros(len(bias))
        for start in range(1 - len(kernel), len(ids)) if len(ids) else ():
            inside = [k for k in range(len(kernel)) if 0 <= start + k < len(ids)]
            best = np.maximum(best, bias + sum(table[ids[start + k]] @ kernel[k] for k in inside))
        features.append(best)
    return np.concatenate(features)


def attend(params, segments):
    keys, query = params["attention"]["keys"], params["attention"]["query"]
    return softmax(np.tanh(segments @ keys["kernel"] + keys["bias"]) @ query)


def classify(params, head, encoding):
    return softmax(encoding @ params[f"{head}_head"]["kernel"] + params[f"{head}_head"]["bias"])


def gru(weights, inputs):
    state, states = np.zeros(len(weights["recurrent"])), []
    for each in inputs:
        new = np.split(each @ weights["inputs"]["kernel"] + weights["inputs"]["bias"], 3)
        old = np.split(state @ weights["recurrent"], 3)
        reset, keep = (1 / (1 + np.exp(-new[gate] - old[gate])) for gate in (0, 1))
        state = keep * state + (1 - keep) * np.tanh(new[2] + reset * old[2])
        states.append(state)
    return np.array(states)


def milnet(params, document):
    bag = np.array([encode(params, "encoder", segment) for segment in document])
    states = np.hstack([gru(params["forward"], bag), gru(params["backward"], bag[::-1])[::-1]])
    return attend(params, states) @ [classify(params, "bag", segment) for segment in bag]


def letranets(params, document):
    """Probabilities by head for the document, and for each of its segments."""

    def heads(lone, bag):
        encodings = {"lone": lone, "bag": bag, "joint": np.concatenate([lone, bag])}
        return {k: classify(params, k, x) for k, x in encodings.items() if f"{k}_head" in params}

    lone = [encode(params, "lone_encoder", segment) for segment in document]
    bag = np.array([encode(params, "bag_encoder", segment) for segment in document])
    whole = encode(params, "lone_encoder", np.concatenate(document))
    return heads(whole, attend(params, bag) @ bag), list(map(heads, lone, bag))
