// What a program can reach from one of the package's entries, read from the compiler's declaration files.

import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const DECLARATION =
  /^(\/\*\*(?:(?!\*\/)[^])*\*\/\n)?(?:export )?(?:declare )?((?:function|class|interface|type|const) (\w+).*(?:\n[ }].*)*)/gm;
const LINK = /^(?:import|export) (?:type )?\{([^}]*)\} from '([^']+)'/gm;

function read(file) {
  const text = readFileSync(file, 'utf8');
  const links = [...text.matchAll(LINK)].flatMap(([, names, path]) =>
    names
      .split(',')
      .map((name) => [name.replace(/\btype /, '').trim(), join(dirname(file), path.replace(/ts$/, 'd.ts'))]),
  );
  const own = [...text.matchAll(DECLARATION)].map(([, comment, code, name]) => [
    name,
    { name, comment, code: code.replace(/^ *\/\*\*(?:(?!\*\/)[^])*\*\/\n/gm, '') },
  ]);
  return { links: new Map(links.filter(([name]) => name)), own: new Map(own) };
}

/** `exported` have a name that can be imported, and `reached` are only mentioned by those. */
export function declarationsOf(entry) {
  const found = new Map();
  const visit = (file, name) => {
    const { links, own } = read(file);
    if (!own.has(name)) return links.has(name) ? visit(links.get(name), name) : undefined;
    const key = `${name} ${file}`;
    if (!found.has(key)) {
      found.set(key, own.get(name));
      for (const word of new Set(own.get(name).code.match(/\b[A-Z]\w*/g))) visit(file, word);
    }
    return found.get(key);
  };
  const exported = [...read(entry).links.keys()].sort().map((name) => visit(entry, name));
  const reached = [...found.keys()].sort().map((key) => found.get(key));
  return { exported, reached: reached.filter((declaration) => !exported.includes(declaration)) };
}
