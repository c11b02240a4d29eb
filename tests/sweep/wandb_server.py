"""A mock of W&B's server on this machine, with just enough answers for a run and for an agent."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        if self.server.hangs_on and self.server.hangs_on.encode() in self.path.encode() + body:
            self.server.closing.wait()
            return
        answer = {}
        if self.path.endswith("/graphql"):
            answer = {"data": self.answer_query(json.loads(body))}
        elif self.path.endswith("/file_stream"):
            self.record_stream(self.server.runs[self.path.split("/")[-2]], json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_PUT = do_POST

    def record_stream(self, run, sent):
        if summary := sent.get("files", {}).get("wandb-summary.json"):
            run["summary"] = json.loads(summary["content"][-1])
        if "exitcode" in sent:
            run["exitcode"] = sent["exitcode"]

    def answer_query(self, request):
        query, variables = request["query"], request.get("variables") or {}
        if "upsertBucket" in query:
            name = variables.get("name") or variables["id"]
            self.server.runs.setdefault(name, {})
            project = {"id": "p", "name": "project", "entity": {"id": "e", "name": "me"}}
            return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}
        if "createRunFiles" in query:
            url = f"http://127.0.0.1:{self.server.server_port}/upload"
            files = [{"name": name, "uploadUrl": url} for name in variables["files"]]
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
        if "createAgent" in query:
            return {"createAgent": {"agent": {"id": "agent"}}}
        if "agentHeartbeat" in query:
            trial, self.server.trial = self.server.trial or {}, None
            values = {key: {"value": value} for key, value in trial.items()}
            run = {"type": "run", "run_id": "trial", "program": "", "args": values}
            return {"agentHeartbeat": {"commands": json.dumps([run] if trial else [])}}
        if "sweep(" in query:
            sweep = {"id": "sweep", "name": "sweep", "config": json.dumps(self.server.sweep)}
            return {"project": {"sweep": sweep | {"runs": {"edges": []}}}}
        if "viewer" in query:
            return {"viewer": {"id": "u", "entity": "me", "username": "me", "flags": "{}"}}
        return {}

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_wandb(monkeypatch, hangs_on=None, sweep=None, trial=None):
    """Log in to a mock server, and yield the summary and exit code of each run, by its id.

    A request that contains `hangs_on` is never answered. An agent is given `trial` to run.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.runs, server.closing = {}, threading.Event()
        server.hangs_on, server.sweep, server.trial = hangs_on, sweep, trial
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.runs
        finally:
            server.closing.set()
            server.shutdown()
