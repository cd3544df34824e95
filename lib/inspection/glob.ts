/** A star, a class in brackets, an escaped character, or any other. Redis lets a class run to the end of the pattern. */
const TOKEN = /\[\^?(?:\\.|[^\]]-.|[^\]])*\]?|\\.|./gs;
const CLASS_ITEM = /\\(.)|([^\]])-(.)|([^\]])/gs;

/** Redis matches bytes, so here one character stands for one. */
const bytesOf = (text: string) => Buffer.from(text).toString('latin1');
const literal = (byte: string) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;

export const escapeGlob = (text: string) => text.replace(/[\\*?[\]]/g, '\\$&');

/** Tests names as Redis's `MATCH` tests keys. */
export function matcherOf(pattern: string): (name: string) => boolean {
  if (pattern === '*') return () => true;
  const [first, ...rest] = bytesOf(pattern).replace(TOKEN, expressionOf).split('*');
  const last = rest.length > 0 ? `.*${rest.pop()}` : '';
  // A lookahead is never retried, so many stars cannot make it backtrack for ever.
  const middle = rest.map((part, i) => `(?=(.*?${part}))\\${i + 1}`).join('');
  const expression = new RegExp(`^${first}${middle}${last}$`, 's');
  return (name) => expression.test(bytesOf(name));
}

function expressionOf(token: string): string {
  if (token === '*') return token;
  if (token === '?') return '.';
  if (token[0] !== '[') return literal(token.slice(-1));
  const opening = token[1] === '^' ? '[^' : '[';
  const items = [...token.slice(opening.length).matchAll(CLASS_ITEM)].map(([, escaped, from, to, single]) =>
    from ? [from, to].sort().map(literal).join('-') : literal(escaped ?? single),
  );
  return `${opening}${items.join('')}]`;
}
