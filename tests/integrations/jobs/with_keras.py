"""Usage: with_keras.py leak|healthy EPOCHS"""

import sys

import keras
import numpy
from memcreep.keras import MemcreepCallback

LEAKS, EPOCHS = sys.argv[1] == "leak", int(sys.argv[2])
snapshots = []


def take_snapshot(batch, logs):
    weights = model.layers[0].kernel.numpy().copy()  # grows
    if LEAKS:
        snapshots.append(weights)


model = keras.Sequential([keras.Input((256,)), keras.layers.Dense(1024), keras.layers.Dense(1)])
model.compile("sgd", "mse")
rows = numpy.ones((8 * 80 // EPOCHS, 256), "float32") / 256
callbacks = [
    MemcreepCallback(),
    keras.callbacks.LambdaCallback(on_train_batch_end=take_snapshot),
    keras.callbacks.CSVLogger("log.csv"),
]
validation = (rows[:8], rows[:8, :1])
model.fit(rows, rows[:, :1], batch_size=8, epochs=EPOCHS, validation_data=validation, callbacks=callbacks)
