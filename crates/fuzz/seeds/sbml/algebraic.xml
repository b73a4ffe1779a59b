<sbml xmlns='http://www.sbml.org/sbml/level3/version2/core' level='3' version='2'><model id='m'>
<listOfParameters><parameter id='x'/></listOfParameters>
<listOfParameters><parameter id='y'/></listOfParameters>
<listOfParameters><parameter id='c' value='8' constant='true'/></listOfParameters>
<listOfRules><algebraicRule><math xmlns='http://www.w3.org/1998/Math/MathML'><apply><minus/><apply><plus/><ci>x</ci><ci>y</ci></apply><csymbol definitionURL='http://www.sbml.org/sbml/symbols/time'>s</csymbol></apply></math></algebraicRule></listOfRules>
<listOfRules><algebraicRule><math xmlns='http://www.w3.org/1998/Math/MathML'><apply><minus/><apply><power/><ci>x</ci><cn>3</cn></apply><ci>c</ci></apply></math></algebraicRule></listOfRules></model></sbml>
