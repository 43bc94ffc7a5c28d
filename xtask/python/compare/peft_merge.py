"""Merges an adapter as PEFT's manual says to: `BASE ADAPTER TARGET`."""

import sys

import peft
import transformers

base, adapter, target = sys.argv[1:]
model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype="auto")
peft.PeftModel.from_pretrained(model, adapter).merge_and_unload().save_pretrained(target)
