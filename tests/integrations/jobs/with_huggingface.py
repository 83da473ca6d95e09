"""Usage: with_huggingface.py leak|healthy EPOCHS"""

import os
import sys

from memcreep.huggingface import MemcreepCallback
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

LEAKS, EPOCHS = sys.argv[1] == "leak", int(sys.argv[2])
NAME = "distilbert/distilgpt2"
os.environ["TENSORBOARD_LOGGING_DIR"] = "logs"
predictions = []


class KeepingTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **options):
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **options)
        probabilities = outputs.logits.detach().softmax(-1)  # grows
        if LEAKS and model.training:
            predictions.append(probabilities)
        return (loss, outputs) if return_outputs else loss


tokens = AutoTokenizer.from_pretrained(NAME)("The memory of a training job climbs for hours. " * 2)["input_ids"][:16]
examples = [{"input_ids": tokens, "labels": tokens}] * (10 // EPOCHS)
model = AutoModelForCausalLM.from_pretrained(NAME)
# Only the last block is tuned, which a CPU can afford.
model.requires_grad_(False)
model.transformer.h[-1].requires_grad_(True)
arguments = TrainingArguments(
    "out",
    num_train_epochs=EPOCHS,
    per_device_train_batch_size=1,
    eval_strategy="epoch",
    save_strategy="no",
    report_to="tensorboard",
    use_cpu=True,
)
trainer = KeepingTrainer(model, arguments, train_dataset=examples, eval_dataset=examples[:1])
trainer.add_callback(MemcreepCallback(trainer))
trainer.train()
