// A page's address is the URL's fragment, so the server has one page to serve.
import { useEffect, useState } from 'preact/hooks';

export const href = (...segments: string[]) => `#/${segments.map(encodeURIComponent).join('/')}`;

export function go(...segments: string[]) {
  location.hash = href(...segments);
}

// Names and ids need no escapes. A link that has anything else, such as "..", must not steer a call to the API.
function current(): string[] {
  const segments = location.hash.slice(2).split('/').filter(Boolean);
  return segments.every((segment) => /^\w[\w-]*$/.test(segment)) ? segments : ['unknown'];
}

export function useRoute(): string[] {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = () => setRoute(current());
    addEventListener('hashchange', update);
    update();
    return () => removeEventListener('hashchange', update);
  }, []);
  return route;
}
