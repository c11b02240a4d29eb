# model=pretrained, fine-tuned on task=table_prior under noise. It is the shipped model for tables.
_pretrained_: pretrained_tables
