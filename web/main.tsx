import { render } from 'preact';
import { openSession } from './api/session.ts';
import { followLinks } from './lib/router.ts';
import { Root } from './shell/root.tsx';
import { restoreTheme } from './shell/theme.tsx';

restoreTheme();
followLinks();
// An address with a new token differs only after the #, so pasting it loads no page.
addEventListener('hashchange', () => void openSession());
void openSession();
render(<Root />, document.body);
