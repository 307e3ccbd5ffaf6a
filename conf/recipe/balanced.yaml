normalizer: none
pre_tokenizer: {name: clean, digits: threes_right}
model: {name: superbpe, min_documents: 3}
running_text: 100MB
mix: {max_cost: 0.07}
