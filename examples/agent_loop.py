"""An agent that runs wholly inside a sandbox, and calls its model with a key that it never has.

    export MODEL_KEY=...
    airlock run -i --secret MODEL_KEY@api.openai.com -- \
        python3 - https://api.openai.com/v1 MODEL "How many CPUs are there?" < agent_loop.py

Any service with the Chat Completions API will do. The gateway, outside the VM, adds the key to requests for
that one host, and refuses all others. So the model may run whatever it likes.
"""

import json
import subprocess
import sys
import urllib.request

url, model, task = sys.argv[1:]
rules = "Reply with '$ ' and one shell command to see its output, or with your final answer."
messages = [{"role": "system", "content": rules}, {"role": "user", "content": task}]

for _ in range(20):
    body = json.dumps({"model": model, "messages": messages}).encode()
    request = urllib.request.Request(f"{url}/chat/completions", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=300) as response:
        reply = json.load(response)["choices"][0]["message"]["content"].strip()
    print(reply, flush=True)
    if not reply.startswith("$ "):
        break
    command = ["timeout", "120", "bash", "-c", reply[2:]]
    ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
    outcome = f"{(ran.stdout + ran.stderr)[-8000:]}\n[exit code {ran.returncode}]"
    messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": outcome}]
else:
    sys.exit("no answer after 20 steps")
