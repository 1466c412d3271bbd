import { type SubmitEvent, useState } from "react";

interface Props {
  label: string;
  button: string;
  /** Calls `clear` once the text is safe, so that a failure loses nothing that was typed. */
  onSubmit: (text: string, clear: () => void) => void;
  busy: boolean;
}

export function LineForm({ label, button, onSubmit, busy }: Props) {
  const [text, setText] = useState("");
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    if (!busy && text.trim())
      onSubmit(text.trim(), () => setText((now) => (now === text ? "" : now)));
  };
  return (
    <form className="line" onSubmit={submit}>
      <input
        aria-label={label}
        placeholder={label}
        value={text}
        maxLength={200}
        required
        onChange={({ target }) => setText(target.value)}
      />
      <button className="primary" aria-disabled={busy}>
        {button}
      </button>
    </form>
  );
}
