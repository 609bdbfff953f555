"""A scripted OpenAI-compatible server on the loopback address."""

import threading
import zlib

from flask import Flask, request
from werkzeug.serving import make_server


def completion(content, finish="stop"):
    message = {"role": "assistant", "content": content, "reasoning_content": "Answer: 2C"}
    return {
        "id": "1",
        "model": "m-2027",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105},
    }


def uneven_model(prompt):
    """Its reply depends on the prompt alone. A half of its replies play no card."""
    legal = prompt.split("legal cards are ")[1].splitlines()[0].split()
    number = zlib.crc32(prompt.encode())
    answer = f"Answer: {legal[number // 6 % len(legal)]}"
    bad = (answer, "length"), ("", "content_filter"), (f"Answer: {' '.join(legal)}", "stop")
    return completion(*bad[number % 6]) if number % 6 < 3 else completion(answer)


class Server:
    """`answer(prompt)` gives each response. `requests` has the headers and the JSON of each."""

    def __init__(self):
        self.requests, self.answer = [], uneven_model
        app = Flask(__name__)
        app.post("/v1/chat/completions")(self._complete)
        self._web = make_server("127.0.0.1", 0, app, threaded=True)
        threading.Thread(target=self._web.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._web.port}/v1"
        self.agent = f"llm,model=m,base_url={self.url},retries=1"

    def close(self):
        self._web.shutdown()

    def _complete(self):
        self.requests.append((dict(request.headers), request.json))
        return self.answer(request.json["messages"][-1]["content"])
