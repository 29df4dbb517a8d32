foreach check : ['quotes', 'links', 'lists']
  test('manual ' + check, find_program('run'), args: check, suite: 'manual')
endforeach
