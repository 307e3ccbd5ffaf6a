# probe has no groups. Its defaults stand with its keys in the typed schema.
{}
