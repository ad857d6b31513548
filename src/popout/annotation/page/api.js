// Requests to the server, and the queue that saves edits in order until each has arrived.

export async function ask(path, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. Start popout annotate again, and keep this tab open.");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

export class SaveQueue {
  waiting = [];

  constructor(onState, onSaved) {
    Object.assign(this, { onState, onSaved });
    addEventListener("beforeunload", (event) => this.waiting.length && event.preventDefault());
  }

  add(image, runs) {
    if (this.waiting.push({ image, runs }) === 1) this.#drain();
  }

  pendingFor(image) {
    return this.waiting.filter((edit) => edit.image === image);
  }

  async #drain() {
    this.onState("saving");
    while (this.waiting.length) {
      const { image, runs } = this.waiting[0];
      try {
        const answer = await ask(`images/${image.key}`, runs);
        this.waiting.shift();
        this.onSaved(image, answer);
      } catch (error) {
        this.onState("failed", error.message);
        await pause(1000);
      }
    }
    this.onState("saved");
  }
}
