// Redis's wire format, on strings with one character for each byte.

export const bulk = (text) => `$${text.length}\r\n${text}\r\n`;

export const encode = (args) => `*${args.length}\r\n${args.map((arg) => bulk(String(arg))).join('')}`;

/** Splits what a client wrote into commands. ioredis never writes part of one. */
export function parseCommands(bytes) {
  const commands = [];
  for (let at = 0; at < bytes.length;) {
    const start = at;
    const readLength = () => {
      const end = bytes.indexOf('\r', at);
      const length = Number(bytes.slice(at + 1, end));
      at = end + 2;
      return length;
    };
    const args = [];
    for (let left = readLength(); left > 0; left--) {
      const length = readLength();
      args.push(bytes.slice(at, at + length));
      at += length + 2;
    }
    commands.push({ name: args[0].toLowerCase(), args, bytes: bytes.slice(start, at) });
  }
  return commands;
}

/** The value of one RESP2 reply. An error is its text. */
export function decode(bytes) {
  let at = 0;
  const read = () => {
    const end = bytes.indexOf('\r', at);
    const [type, head] = [bytes[at], bytes.slice(at + 1, end)];
    at = end + 2;
    if (type === ':') return Number(head);
    if (type === '*') return Array.from({ length: Number(head) }, read);
    if (type !== '$') return head;
    if (head === '-1') return null;
    at += Number(head) + 2;
    return bytes.slice(end + 2, at - 2);
  };
  return read();
}
