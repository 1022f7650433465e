// A photo or a video that the server holds for this page.
import { Refusal, call, post, query, remove } from "./api.js";

export class Source {
  start = 0;
  #closed = false;
  #sending;

  constructor(file) {
    this.file = file;
  }

  async send(signal) {
    this.facts = await post("/uploads", { file: this.file }, signal);
    if (this.#closed) this.close();
    return this;
  }

  paint(settings, signal) {
    return this.use((id) => call(`/uploads/${id}/paint?${query({ start: this.start, ...settings })}`, { signal }));
  }

  /** The server forgets a file after a while, or as it restarts. It is then sent again. */
  async use(request) {
    const { id } = this.facts;
    try {
      return await request(id);
    } catch (error) {
      if (this.#closed) throw new DOMException("", "AbortError");
      if (!(error instanceof Refusal && error.status === 404)) throw error;
      if (id === this.facts.id) await (this.#sending ??= this.send().finally(() => (this.#sending = null)));
      return request(this.facts.id);
    }
  }

  close() {
    this.#closed = true;
    if (this.facts) remove(`/uploads/${this.facts.id}`);
  }
}
