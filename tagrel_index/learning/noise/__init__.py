"""How complete and how wrong the written tags are."""
