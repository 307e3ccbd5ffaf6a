"""The messages of a conversation, and their parts."""


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def result(content):
    return {"role": "tool", "tool_call_id": "abc123xyz", "content": content}


def call(arguments):
    function = {"name": "météo", "arguments": arguments}
    return {"type": "function", "id": "abc123xyz", "function": function}


def text(string):
    return {"type": "text", "text": string}
