"""A scripted model behind the APIs of Anthropic, OpenAI and Gemini. It has an agent edit a file, test it and commit."""

import json

STEPS = [
    "sed -i 's/a - b/a + b/' calculator.py",
    "python -m unittest > /tmp/tests.log 2>&1; env > /tmp/environment",
    "grep -q ^OK /tmp/tests.log && git commit --all --message 'Mend the sum'",
]
LAST_WORDS = "The sum is mended."


def next_call(tools, results):
    """The name and arguments of the agent's shell tool. None after the last step, and for a request without tools."""
    for tool in tools if results < len(STEPS) else []:
        if (name := tool.get("name", "")).lower() in ("bash", "run_shell_command"):
            return name, {"command": STEPS[results], "description": "A step"}
        if name == "shell_command":
            return name, {"command": STEPS[results]}
        if name == "exec_command":
            return name, {"cmd": STEPS[results]}
    return None


def event_stream(*events):
    named = (f"event: {each['type']}\n" if "type" in each else "" for each in events)
    pieces = [f"{name}data: {json.dumps(each)}\n\n".encode() for name, each in zip(named, events, strict=True)]
    return 200, {"content-type": "text/event-stream"}, pieces


def anthropic(request):
    results = json.dumps(request["messages"]).count('"type": "tool_result"')
    block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}, "end_turn"
    if call := next_call(request.get("tools", []), results):
        block, reason = {"type": "tool_use", "id": f"toolu_{results}", "name": call[0], "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{results}", "type": "message", "role": "assistant", "model": request["model"]}
    return event_stream(
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    )


def openai(request):
    results = sum(each.get("type") == "function_call_output" for each in request["input"])
    item = {
        "type": "message",
        "id": "msg",
        "role": "assistant",
        "content": [{"type": "output_text", "text": LAST_WORDS}],
    }
    if call := next_call(request.get("tools", []), results):
        item = {"type": "function_call", "call_id": f"c{results}", "name": call[0], "arguments": json.dumps(call[1])}
    return event_stream(
        {"type": "response.created", "response": {"id": f"r{results}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{results}"}},
    )


def gemini(request, streams):
    results = sum("functionResponse" in part for each in request["contents"] for part in each["parts"])
    tools = [each for group in request.get("tools", []) for each in group.get("functionDeclarations", [])]
    call = next_call(tools, results)
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": LAST_WORDS}
    answer = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    return (
        event_stream(answer) if streams else (200, {"content-type": "application/json"}, [json.dumps(answer).encode()])
    )


def respond(path, request):
    if path.endswith("/messages"):
        return anthropic(request)
    if path.endswith("/responses") and request:
        return openai(request)
    if path.lower().endswith("generatecontent"):
        return gemini(request, ":stream" in path)
    return 404, {}, [b""]
